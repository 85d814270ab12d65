<?xml version="1.0" encoding="utf-8"?>
<metadata>
  <version>2</version>
</metadata>
