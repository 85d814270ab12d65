<?xml version="1.0" encoding="UTF-8"?>
<schema name="pushsync-1" version="1.6">
  <uniqueKey>id</uniqueKey>

  <!-- For anyone's queries. "record" is the whole record as JSON. -->
  <field name="id" type="exact" required="true" stored="true" docValues="true"/>
  <field name="type" type="exact" stored="true"/>
  <field name="title" type="text" stored="true"/>
  <field name="url" type="exact" indexed="false" stored="true"/>
  <field name="readers" type="grant" multiValued="true" stored="true"/>
  <field name="record" type="exact" indexed="false" stored="true"/>

  <!-- For the site's search. pushsync has already split, folded and stemmed the words. -->
  <dynamicField name="words_*" type="terms"/>
  <dynamicField name="values_*" type="exact" multiValued="true"/>
  <dynamicField name="values_facet_*" type="exact" multiValued="true" docValues="true"/>
  <field name="values_language" type="exact" multiValued="true" docValues="true"/>
  <field name="date" type="number" indexed="true"/>

  <field name="_version_" type="number"/>
  <field name="pushsync_version" type="number" stored="true"/>
  <field name="pushsync_size" type="number"/>
  <field name="pushsync_note" type="exact"/>
  <field name="pushsync_keep_for" type="exact" indexed="false"/>
  <field name="pushsync_keep_until" type="time"/>

  <fieldType name="exact" class="solr.StrField" stored="false"/>
  <fieldType name="number" class="solr.LongPointField" indexed="false" stored="false" docValues="true"/>
  <fieldType name="time" class="solr.DatePointField" stored="false" docValues="true"/>
  <fieldType name="terms" class="solr.TextField" stored="false">
    <analyzer>
      <tokenizer name="whitespace"/>
    </analyzer>
  </fieldType>
  <fieldType name="grant" class="solr.TextField" stored="false">
    <analyzer>
      <tokenizer name="keyword"/>
      <!-- A longer term would fail its record. -->
      <filter name="length" min="1" max="8000"/>
    </analyzer>
  </fieldType>
  <fieldType name="text" class="solr.TextField" stored="false">
    <analyzer>
      <tokenizer name="standard"/>
      <filter name="lowercase"/>
      <filter name="asciiFolding"/>
    </analyzer>
  </fieldType>
</schema>
