EXTRAS += aws
