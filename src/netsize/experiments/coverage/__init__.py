"""How often do the guarantees fail?"""
