"""Formats: from records, files, frames and dicts to the table, and predictions back out."""
