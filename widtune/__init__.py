"""Who wrote this handwriting? The functions that users call are in `widtune.api`."""
