"""The HTML report on a site. Every number in it comes from a SQL query on the store."""
