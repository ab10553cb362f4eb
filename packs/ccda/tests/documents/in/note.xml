<ClinicalDocument xmlns="urn:hl7-org:v3">
  <effectiveTime value="20200102"/>
  <recordTarget>
    <patientRole>
      <id root="1.2.3" extension="001"/>
      <patient><name><family>Earlier1</family></name></patient>
    </patientRole>
  </recordTarget>
  <componentOf>
    <encompassingEncounter><id root="1.2.4" extension="3"/><effectiveTime value="202001"/></encompassingEncounter>
  </componentOf>
</ClinicalDocument>
