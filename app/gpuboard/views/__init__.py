"""Pure functions from the lab's records to what pages and the API show."""
