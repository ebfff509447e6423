"""The accuracy of the saved model and of its peers, on rows that the command never sees."""
