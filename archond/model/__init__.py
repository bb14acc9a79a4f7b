"""Structs, state tables and admission rules. Nothing here does I/O."""
