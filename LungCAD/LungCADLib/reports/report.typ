// The layout of the PDF. pdf.py hands it a Document, from document.py, as JSON.
#let report = json(bytes(sys.inputs.document))
#let soft = rgb("#55606d")
#let rule = 0.5pt + rgb("#cfd5dc")

#let patient = report.identity.pairs().map(((label, value)) => {
  // The two marks isolate a name that is written from right to left.
  [#text(fill: soft, label)~#"\u{2068}"#value#"\u{2069}"]
}).join([ #h(1em) ])

// A reader's free text may be too long for any page.
#let is-endless(line) = line.len() > 2000

#let picture(file, ..size) = image(bytes(file.data), format: file.format, ..size)

#let caption(file) = text(size: 7.5pt, fill: soft, file.caption)

#let section((key, name, lines)) = block(
  width: 100%,
  inset: (x: 6pt, y: if key == "impression" { 8pt } else { 0pt }),
  fill: if key == "impression" { rgb("#e9eef4") },
  breakable: lines.len() > 6 or lines.any(is-endless),
  grid(
    columns: (27mm, 1fr),
    column-gutter: 3mm,
    strong(name),
    // Each line is one finding, so a page may end only between lines.
    for line in lines {
      block(
        breakable: is-endless(line),
        spacing: 0.85em,
        if key == "impression" { strong(line) } else { line },
      )
    },
  ),
)

#let card((line, rows)) = {
  let captioned(file) = stack(
    spacing: 3pt,
    picture(file, width: if file.format == "svg" { 80mm } else { 35mm }),
    caption(file),
  )
  let strips = rows.map(row => stack(dir: ltr, spacing: 1mm, ..row.map(captioned)))
  block(breakable: is-endless(line), stack(spacing: 6pt, line, ..strips))
}

#set document(title: report.title, date: none)
// For any script that these lack, Typst takes another of the computer's fonts.
#set text(
  font: ("Arial", "Helvetica", "Liberation Sans", "DejaVu Sans"),
  size: 9.5pt,
  lang: report.language.split("-").first(),
  fill: rgb("#1b222b"),
)
#set par(leading: 0.55em)
#set block(spacing: 1.15em)
// A number stays on one line with its unit.
#show regex("[-+]?[0-9][0-9.,]* (mm3?|HU)|Lung-RADS \\w+"): box
#show heading: set text(size: 12pt)
#set page(
  paper: report.paper,
  margin: (x: 18mm, top: 26mm, bottom: 22mm),
  header: block(width: 100%, stroke: (bottom: rule), inset: (bottom: 5pt), patient),
  footer: context {
    set text(size: 7.5pt, fill: soft)
    grid(
      columns: (1fr, auto),
      column-gutter: 8mm,
      [#if not report.signed { strong(report.status) } #report.notice],
      counter(page).display("1 / 1", both: true),
    )
  },
)

#block(
  width: 100%,
  inset: 6pt,
  fill: if report.signed { rgb("#e4f1e4") } else { rgb("#fff1bf") },
  strong(report.status),
)
#heading(report.title)
#for part in report.sections { section(part) }

#if report.lungs != none {
  block(breakable: false, width: 100%, align(center)[
    #picture(report.lungs, width: 100%, height: 55mm, fit: "contain")
    #caption(report.lungs)
  ])
}

#if report.cards != () {
  heading(report.labels.images)
  block(sticky: true, text(fill: soft, report.labels.scale))
}
#for shown in report.cards { card(shown) }

#heading(report.labels.appendix)
#set text(size: 8pt)
#for part in report.appendix { section(part) }
#for shown in report.doubtful_cards { card(shown) }
