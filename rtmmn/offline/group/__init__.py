"""The analysis of many participants' results folders."""
