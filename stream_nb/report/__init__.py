"""Every table, plot and page of results, for the terminal, notebooks, the report and the app."""
