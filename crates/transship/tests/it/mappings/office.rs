//! The workbook after a save by LibreOffice, and by openpyxl.

use super::{BOOK, rows, run_and_leave_the_workbook, set_stages, texts, with_stages, written};
use crate::support::Sandbox;

fn python(sandbox: &Sandbox, code: &str) {
    let script = format!("import openpyxl\nbook = openpyxl.load_workbook({BOOK:?})\nsheet = book['stages']\n{code}\n");
    sandbox.write("edit.py", script).run("python3 edit.py").succeeds();
}

fn save_in_libreoffice(sandbox: &Sandbox) {
    sandbox
        .run(&format!("soffice --headless --convert-to xlsx --outdir saved {BOOK} && mv saved/*.xlsx {BOOK}"))
        .succeeds();
}

#[test]
#[ignore = "needs LibreOffice and openpyxl"]
fn choices_notes_and_drop_downs_outlast_saves_and_runs() {
    let long: Vec<String> = (0..100).map(|at| format!("Stage {at}")).collect();
    for allowed in [&long[..3], &long] {
        let mut values = vec![
            "", " ", "01", "1", "=1+1", " Won ", "a\nb", "a\r\nb", "a\tb", "a  b", "_x000D_", "\u{1}", "#N/A", "TRUE",
            "😀",
        ];
        let sandbox =
            with_stages(&format!("flags: {{all: true}}, lists: {{stages: {{allowed: {allowed:?}}}}}"), &texts(&values));
        sandbox.run("transship run").fails(4, &[]);
        let edits = "for row in range(2, sheet.max_row + 1): sheet.cell(row, 4, '=\"stage \" & 1'); sheet.cell(row, 5, 'note')\n\
                     sheet['A2'].comment = openpyxl.comments.Comment('ask', 'a')\n\
                     sheet['A2'].fill = openpyxl.styles.PatternFill('solid', fgColor='FFFF00')\n\
                     book.create_sheet('Mine')['A1'] = '=stages!E2'\nbook.save('mappings/default.xlsx')";
        python(&sandbox, edits);
        save_in_libreoffice(&sandbox);
        run_and_leave_the_workbook(&sandbox);
        assert_eq!(written(&sandbox, "a", "stage"), vec!["Stage 1"; values.len()]);

        values.push("Lead");
        set_stages(&sandbox, &texts(&values));
        sandbox.run("transship run").fails(4, &["1 value"]);
        let kept = "assert sheet['A2'].comment.text == 'ask' and sheet['A2'].fill.fgColor.rgb.endswith('FFFF00')\n\
                    assert book['Mine']['A1'].value == '=stages!E2' and sheet['D2'].value.startswith('=')\n\
                    [rule] = sheet.data_validations.dataValidation\n\
                    assert 'D2' in rule.sqref and 'D17' in rule.sqref and sheet['A17'].value == 'Lead'";
        python(&sandbox, kept);
        save_in_libreoffice(&sandbox);
        python(&sandbox, kept);
        assert_eq!(rows(&sandbox, "stages").len(), values.len() + 1);
    }
}
