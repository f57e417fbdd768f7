"""The calls behind the page's grid."""
