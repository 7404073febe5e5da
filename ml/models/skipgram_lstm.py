"""The model of Alves Gomes et al. 2024: `token-lstm` on frozen skip-gram embeddings."""

from .token_lstm import Network

__all__ = ["Network"]
