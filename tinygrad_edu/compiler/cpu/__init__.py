"""Writes loops as LLVM IR, in explicit vectors, and turns them into machine code."""
