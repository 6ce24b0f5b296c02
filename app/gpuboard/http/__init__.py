"""What the JSON routes and the pages share: access, limits, errors and responses."""
