// Runs each line of its input, a JSON string of SQL, in an embedded ClickHouse. It answers with the seconds that took.
const { Session } = require(process.argv[1]);

const session = new Session(process.argv[2]);
require("readline").createInterface({ input: process.stdin }).on("line", (line) => {
  const start = process.hrtime.bigint();
  try {
    session.query(JSON.parse(line), "RowBinary");
    console.log(JSON.stringify({ seconds: Number(process.hrtime.bigint() - start) / 1e9 }));
  } catch (failure) {
    console.log(JSON.stringify({ error: String(failure) }));
  }
});
