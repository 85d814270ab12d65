<?xml version="1.0" encoding="utf-8"?>
<registry>
  <record name="pushsync.public_url">
    <field type="plone.registry.field.URI">
      <title>Public address</title>
      <description>Where visitors reach this site, such as https://www.example.org. Records link to it.</description>
      <required>False</required>
    </field>
  </record>
  <record name="pushsync.indexes">
    <field type="plone.registry.field.List">
      <title>Indexes to send</title>
      <description>The catalog indexes whose values go into each record, one name on each line.</description>
      <required>False</required>
      <value_type type="plone.registry.field.TextLine" />
      <default>
        <element>review_state</element>
        <element>Creator</element>
      </default>
    </field>
  </record>
</registry>
