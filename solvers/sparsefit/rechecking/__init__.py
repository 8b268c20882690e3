"""`verify`: gathers a result's claims, tests their form, and leaves the arithmetic to the checker."""
