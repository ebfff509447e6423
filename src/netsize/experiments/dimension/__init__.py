"""How much more slowly does the error fall when there are more inputs?"""
