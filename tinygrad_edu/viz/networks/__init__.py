"""An MLP as a course shows it: a `diagram`, or a `worked_example`. Both take their numbers from `passes`."""
