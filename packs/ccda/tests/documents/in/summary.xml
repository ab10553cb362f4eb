<?xml version="1.0" encoding="utf-8"?>
<ClinicalDocument xmlns="urn:hl7-org:v3" xmlns:sdtc="urn:hl7-org:sdtc">
  <effectiveTime value="20240102"/>
  <recordTarget>
    <patientRole>
      <id root="2.16.840.1.113883.4.1" extension="000-00-0001"/>
      <id root="1.2.3" extension="001"/>
      <addr use="WP"><postalCode>99999</postalCode></addr>
      <addr use="HP">
        <streetAddressLine>Street1</streetAddressLine>
        <streetAddressLine>Unit1</streetAddressLine>
        <city>City1</city><state>MA</state><postalCode>02155</postalCode>
      </addr>
      <patient>
        <name use="L"><given>Given1</given><given qualifier="CL">Short1</given><family qualifier="SP">Family1</family></name>
        <administrativeGenderCode code="F"/>
        <birthTime value="197002030415"/>
        <sdtc:deceasedTime value="20231231"/>
        <raceCode code="2106-3"/>
        <sdtc:raceCode code="2076-8"/>
        <ethnicGroupCode code="2186-5"/>
      </patient>
    </patientRole>
  </recordTarget>
  <component><structuredBody><component><section>
    <text>A <content>narrative</content>.</text>
    <entry><encounter classCode="ENC" moodCode="EVN">
      <id root="1.2.4" extension="1"/>
      <code code="1001" codeSystem="2.16.840.1.113883.6.96" displayName="Visit1">
        <translation code="AMB" codeSystem="2.16.840.1.113883.5.4"/>
      </code>
      <effectiveTime><low value="201912312300-0500"/><high value="20200101010000.5-0500"/></effectiveTime>
      <entryRelationship typeCode="RSON"><observation><value code="2001"/></observation></entryRelationship>
    </encounter></entry>
    <entry><encounter classCode="ENC" moodCode="INT"><id root="1.2.4" extension="2"/></encounter></entry>
  </section></component></structuredBody></component>
</ClinicalDocument>
