"""The web app. It holds no modelling logic: each page calls the library and shows the answer."""
