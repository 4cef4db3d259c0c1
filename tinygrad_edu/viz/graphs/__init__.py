"""Any computation, drawn by `diagram` or walked through by `stepper`. Both show what `record` reads."""
