"""Does the excess risk of Liu & Wang's estimator fall?"""
