"""`gati init`: inferring a data set's description from the first rows of its files."""
