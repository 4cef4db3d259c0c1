"""Finds the state that a function can reach, and the conditions under which a trace of it holds.

inspection  what can be told about code and objects without running them
places      where state is kept: arguments, globals, attributes, items
guards      conditions on places, as Python source
attributes  which attributes of an object some code could use
reach       follows the names in the function's code, to find the places
walk        decides, for each place, between an input of the program and a guard

A tensor is seen only through `engine/state.py`.
"""
