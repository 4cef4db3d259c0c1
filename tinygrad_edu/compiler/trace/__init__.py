"""Runs a function on tracers, and records what it does.

recording   the calls so far, and the ways to give up
calls       records one call, as its primitive says
tracer      stands where an array would be, and has its operators and methods
stand_ins   stand where `np`, `math`, `float`, or something untraceable would be
contents    notices what is added to a list, a dict or an object
handlers    notices an exception that only the tracers caused, before the function can catch it
errstate    tells whether NumPy has been asked to raise floating-point errors
capture     swaps all these in, runs the function, finds what it wrote, and puts everything back
outgoing    says how to make again, on a later call, what the function returned or stored
"""
