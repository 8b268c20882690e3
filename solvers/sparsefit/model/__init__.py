"""The problem as data: its loss, its penalty, and the duality gap that judges an answer."""
