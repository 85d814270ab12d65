<?xml version="1.0" encoding="utf-8"?>
<registry>
  <record name="pushsync.public_url" remove="true" />
  <record name="pushsync.indexes" remove="true" />
</registry>
