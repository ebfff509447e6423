"""How many more samples do the bounds ask for than training needs?"""
