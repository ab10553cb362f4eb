use crate::support::Sandbox;
use crate::sync::rows;

const PROJECT: &str = "
vars: {source: exports}
connections:
  exports: {url: in/, select: ['!note'], mode: append, streams: {people: {key: id, columns: {zip: {as: code}}}}}
  lake: {url: ~/lake/, partition_by: [kind]}
pipelines:
  sync:
    steps:
      load: {from: '${var:source}', to: lake, mode: merge, streams: {'*': {key: kind}, people: {partition_by: null}}}
      check: {from: lake, to: out.sqlite}
";

#[test]
fn a_connection_hands_options_down_on_its_own_side() {
    let sandbox = Sandbox::new();
    sandbox.write("transship.yaml", PROJECT).write("in/people.csv", "id,zip,kind,note\n1,1,a,x\n1,2,a,y\n2,3,a,z\n");
    sandbox
        .write("in/kinds.csv", "kind,n,note\na,1,x\n")
        .run("transship run && test -d ~/lake/kinds/kind=a")
        .succeeds();
    assert_eq!(rows(&sandbox, "out.sqlite --stream people --select id,code"), ["1,2", "2,3"]);
    assert_eq!(rows(&sandbox, "exports --stream kinds"), ["a,1"]);
    sandbox
        .write("transship.yaml", PROJECT.replace("key: id", "kye: id"))
        .run("transship check")
        .fails(2, &["did you mean \"key\""]);
}
