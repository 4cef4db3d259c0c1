"""The compiler's front end: from a Python function to a trace, with the conditions under which it holds.

Before the function runs:
    inspection  what can be told about code and objects without running them
    places      where state is kept: arguments, globals, attributes, items
    guards      conditions on places, as Python source
    attributes  which attributes of an object some code could use
    reach       follows the names in the function's code, to find the places
    walk        decides, for each place, between an input of the program and a guard

While it runs:
    recording   the calls so far, and the ways to give up
    calls       records one call (with replays, for calls that NumPy has no pure function for)
    tracer      stands where an array would be, and has its operators and methods
    stand_ins   stand where `np`, `math`, `float`, or something untraceable would be
    watching    notices what is done to a tensor's value and gradient
    contents    notices what is added to a list, a dict or an object
    capture     swaps all these in, runs the function, finds what it wrote, and puts everything back
    outgoing    says how to make again, on a later call, what the function returned or stored
"""
