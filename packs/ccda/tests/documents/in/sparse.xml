<cda:ClinicalDocument xmlns:cda="urn:hl7-org:v3">
  <cda:recordTarget>
    <cda:patientRole>
      <cda:id root="2.16.840.1.113883.4.1" nullFlavor="UNK"/>
      <cda:id root="00000000-0000-0000-0000-00000000000A"/>
      <cda:addr nullFlavor="NI"/>
      <cda:patient><cda:administrativeGenderCode nullFlavor="UNK"/><cda:birthTime value="1931"/></cda:patient>
    </cda:patientRole>
  </cda:recordTarget>
  <cda:componentOf>
    <cda:encompassingEncounter><cda:id root="1.2.4" extension="3"/></cda:encompassingEncounter>
  </cda:componentOf>
</cda:ClinicalDocument>
