<?xml version="1.0" encoding="utf-8"?>
<registry>
  <record name="pushsync.public_url">
    <field type="plone.registry.field.URI">
      <title>Public address</title>
      <description>Where visitors reach this site, such as https://www.example.org. Records link to it.</description>
      <required>False</required>
    </field>
  </record>
</registry>
