# A made-up hospital's exports. On the left of `columns` are mammokit's names; on the right, its own.
data_end: 2023-12-31
registry_complete: 2022-12-31
date_order: dmy

exams:
  file: reports.csv
  skip: &cancelled {Status: Cancelled}
  columns:
    patient_id: MRN
    accession: Accession
    date: Exam date
    purpose:
      column: Procedure
      codes: {MGSCR: screening, MGDX: diagnostic, USBR: diagnostic}
    modality:
      column: Procedure
      codes: {MGSCR: mammography, MGDX: mammography, USBR: ultrasound}
    density: Density
    clinic: Clinic  # Any other name becomes a subgroup column.

findings:
  file: reports.csv
  skip: *cancelled
  columns:
    accession: Accession
    side: Side
    assessment: BI-RADS
    mass: {column: Finding, patterns: {mass: "yes"}, otherwise: "no"}
    calcification: {column: Finding, patterns: {calc: "yes"}, otherwise: "no"}

procedures:
  file: pathology.csv
  columns:
    patient_id: MRN
    date: Collected
    side: Laterality
    pathology:
      column: Result
      codes: {IDC: invasive, ILC: invasive, DCIS: in_situ, ADH: high_risk, FA: benign}
    subtype: Result

diagnoses:
  file: registry.csv
  only: {ICD-10: [C50*, D05*]}
  columns:
    patient_id: Patient
    date: Diagnosed
    side: {column: Side, codes: {1: R, 2: L, 4: B, 9: ""}}
    invasive: {column: ICD-10, patterns: {^C: "yes", ^D: "no"}}

patients:
  file: patients.csv
  columns:
    patient_id: MRN
    birth_date: Born
    death: Died
    moved_away: Left region
    ethnicity: Ethnic group
