<?xml version="1.0" encoding="UTF-8"?>
<schema name="pushsync-1" version="1.6">
  <uniqueKey>id</uniqueKey>
  <field name="id" type="exact" required="true" stored="true" docValues="true"/>
  <field name="type" type="exact" stored="true"/>
  <field name="title" type="text" stored="true"/>
  <field name="readers" type="exact" multiValued="true" stored="true"/>
  <field name="record" type="exact" indexed="false" stored="true"/>

  <field name="_version_" type="number"/>
  <field name="pushsync_version" type="number" stored="true"/>
  <field name="pushsync_note" type="exact"/>
  <field name="pushsync_keep_for" type="exact" indexed="false"/>
  <field name="pushsync_keep_until" type="time"/>

  <fieldType name="exact" class="solr.StrField" stored="false"/>
  <fieldType name="number" class="solr.LongPointField" indexed="false" stored="false" docValues="true"/>
  <fieldType name="time" class="solr.DatePointField" stored="false" docValues="true"/>
  <fieldType name="text" class="solr.TextField" stored="false" positionIncrementGap="100">
    <analyzer>
      <tokenizer name="standard"/>
      <filter name="lowercase"/>
      <filter name="asciiFolding"/>
    </analyzer>
  </fieldType>
</schema>
