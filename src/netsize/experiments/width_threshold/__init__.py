"""Can depth make up for a width of only d?"""
