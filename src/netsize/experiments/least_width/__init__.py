"""How narrow may a deep net be, by its activation, its skips and its outputs?"""
