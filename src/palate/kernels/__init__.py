"""Compiled parts that several algorithms share.

numba's cache misses an edit to a callee in another file. So compiled code elsewhere may use only its own
file, this package (whose text names the cache folder) and function pointers.
"""
