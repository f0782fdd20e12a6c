simulated: true  # Reports then say so. Leave this line out for real data.
data_end: 2024-12-31
registry_complete: 2024-12-31

exams:
  file: reports.csv
  columns:
    patient_id: MRN
    accession: Accession
    date: Date
    purpose: Exam
    age: Age
    density: Density
    device: Unit
    race: Race
    ethnicity: Ethnicity

findings:
  file: reports.csv
  columns:
    accession: Accession
    side: Side
    assessment: BI-RADS
    asymmetry: {column: Finding, patterns: {asymmetry: "yes"}, otherwise: "no"}
    distortion: {column: Finding, patterns: {distortion: "yes"}, otherwise: "no"}
    mass_shape: {column: Finding, patterns: {oval: oval, irregular: irregular}, otherwise: ""}
    calcification_morphology:
      column: Finding
      patterns: {amorphous: amorphous, pleomorphic: pleomorphic}
      otherwise: ""

procedures:
  file: reports.csv
  skip: {Biopsy: ""}
  columns:
    accession: Accession
    date: Date
    side: Side
    pathology: Biopsy

diagnoses:
  file: registry.csv
  columns:
    patient_id: MRN
    date: Diagnosed
    side: Side
    invasive: {column: ICD-10, patterns: {^C: "yes", ^D: "no"}}
