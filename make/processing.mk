EXTRAS += processing celery
