"""Programs that were written after the locator, and that it was not developed on."""
