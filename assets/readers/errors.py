"""The errors that several readers raise. Each message names the file and the remedy."""

from ml.errors import InputError

from .files import InputFile


def build_encoding_error(file: InputFile, encoding: str, table_name: str) -> InputError:
    return InputError(
        f"{file} is not {encoding} text. Save it as UTF-8, or name its encoding, such as gb18030, "
        f"cp1252 or utf-16, in the setting {table_name}.encoding (for `gati init`, --encoding)."
    )


def build_line_length_error(file: InputFile) -> InputError:
    return InputError(f"{file} has a line longer than the limit of 1 MiB. Shorten or remove it.")


def build_empty_file_error(file: InputFile) -> InputError:
    return InputError(f"{file} is empty: it has no rows. Export it again, or remove it.")


def build_parse_error(file: InputFile, cause: Exception) -> InputError:
    return InputError(f"{file} cannot be read: {cause}. Export it again.")
