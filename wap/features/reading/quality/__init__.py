"""The quality of the data behind a query: its dimensions, an analyst's questions, and the alerts that answer them."""
