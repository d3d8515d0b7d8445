//go:build clients

package test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/freshetdb/freshet/internal/node"
	"github.com/freshetdb/freshet/test/rig"
)

// fleet is real servers, each of which has its own way to one PostgreSQL, with their lake in MinIO.
type fleet struct {
	t             *testing.T
	pg            *rig.Postgres
	url, minioDir string
	environment   []string
	mutex         sync.Mutex
	servers       []*seat
}

type seat struct {
	*rig.Process
	dir string
	way *gate
}

func newFleet(t *testing.T) *fleet {
	t.Parallel()
	f := &fleet{t: t, pg: startPostgres(t), minioDir: t.TempDir(), environment: []string{"FRESHET_ROOT_PASSWORD=" + rig.Password, "FRESHET_PASSWORD=" + rig.Password, "FRESHET_CLUSTER_TOKEN=" + rig.Token}}
	programs, err := filepath.Abs(tools)
	check(t, err)
	minio, err := rig.StartMinIO(programs, f.minioDir)
	check(t, err)
	t.Cleanup(minio.Stop)
	f.url = newSchema(t, f.pg)
	for name, value := range rig.MinIO(minio.URL).Environment() {
		f.environment = append(f.environment, name+"="+value)
	}
	return f
}

// serve runs a server that has MinIO's credentials.
func (f *fleet) serve(dir string, flags ...string) *rig.Process {
	command := exec.Command(binary(f.t), append([]string{"serve", "--data", dir, "--sql-port=0", "--http-port=0", "--s3-port=0", "--rpc-port=0", "--memory-limit=512MiB"}, flags...)...)
	command.Env, command.Stderr = append(os.Environ(), f.environment...), f.t.Output()
	process, err := rig.Start(command)
	check(f.t, err)
	f.t.Cleanup(process.Kill)
	return process
}

// start puts a server at a place, which may be a new one.
func (f *fleet) start(place int, dir string) *seat {
	way := startGate(f.t, f.pg.Address)
	started := &seat{f.serve(dir, "--lake=s3://bucket/lake", "--metadata", strings.Replace(f.url, f.pg.Address, way.Addr().String(), 1)), dir, way}
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.servers = slices.Replace(f.servers, place, min(place+1, len(f.servers)), started)
	return started
}

func (f *fleet) at(place int) *seat {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	return f.servers[place%len(f.servers)]
}

func (f *fleet) run(args ...string) string {
	said, err := command(f.t, "", f.environment, args...)
	if err != nil {
		f.t.Fatalf("%v: %v: %s", args, err, said)
	}
	return said
}

// leader waits until each server serves and knows who leads, and returns the place of that.
func (f *fleet) leader() (place int) {
	eventually(f.t, "all knew the leader", func() bool {
		var leaders []string
		for _, s := range f.servers {
			db := rig.Connect(s.SQLAddress, "")
			rows, _ := rig.Fetch(db, "SHOW FRONTENDS WHERE Role = 'LEADER' AND Alive = 'true'")
			if db.Close(); len(rows) != 1 {
				return false
			}
			leaders = append(leaders, "127.0.0.1:"+rows[0][4])
		}
		place = slices.IndexFunc(f.servers, func(s *seat) bool { return s.SQLAddress == leaders[0] })
		return len(slices.Compact(leaders)) == 1 && place >= 0
	})
	return place
}

// keepTrying runs a trial's transactions on the server at a place, whichever that is, until ctx ends.
func (f *fleet) keepTrying(ctx context.Context, place int, database string, work trial, done *atomic.Int64) {
	for random := rand.New(rand.NewPCG(uint64(place), 1)); ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
		db := rig.Connect(f.at(place).SQLAddress, database)
		connection, err := db.Conn(ctx)
		for ; err == nil && ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
			if err = work.transact(connection, random); err == nil {
				done.Add(1)
			}
		}
		if errors.Is(err, errAnomaly) || !slices.Contains([]uint16{0, 1213, 1180, 1317}, code(err)) {
			f.t.Errorf("%T: %v", work, err)
		}
		if connection != nil {
			connection.Close()
		}
		db.Close()
	}
}

func TestFailoverLosesNothingAndShowsNothingStale(t *testing.T) {
	f := newFleet(t)
	for place := range 3 {
		f.start(place, t.TempDir())
	}
	trials, root := map[string]trial{"registers": &registers{}, "bank": bank{}}, connect(t, f.at(1).SQLAddress)
	check(t, rig.Exec(root, "CREATE TABLE tally (n INT)"))
	var working sync.WaitGroup
	var done [3]atomic.Int64
	ctx, stop := context.WithCancel(t.Context())
	defer working.Wait()
	defer stop()
	for name, work := range trials {
		check(t, rig.Exec(session(t, root, "CREATE DATABASE "+name, "USE "+name), work.setUp()...))
		for place := range 6 {
			working.Go(func() { f.keepTrying(ctx, place, name, work, &done[place%3]) })
		}
	}
	progress := func() {
		for place := range done {
			before := done[place].Load()
			eventually(t, "each server did some work", func() bool { return done[place].Load() > before+20 })
		}
	}
	var tallied atomic.Int64
	for _, fault := range slices.Repeat([]string{"kill", "freeze", "cut", "postgres"}, effort(1, 1, 5)) {
		progress()
		place := f.leader()
		leader, follower := f.at(place), session(t, connect(t, f.at(place+1).SQLAddress))
		// A follower's client meets no error, and each of its writes counts once.
		struck, resumed := make(chan struct{}), make(chan error)
		go func() {
			err, last := error(nil), false
			for ; err == nil && !last; tallied.Add(1) {
				select {
				case <-struck:
					last = true
				default:
				}
				err = rig.Exec(follower, "INSERT INTO tally VALUES (1)")
			}
			resumed <- err
		}()
		time.Sleep(100 * time.Millisecond)
		mend := f.strike(fault, place, leader)
		start := time.Now()
		close(struck)
		check(t, <-resumed)
		t.Logf("%s: writes resumed after %.1f s", fault, time.Since(start).Seconds())
		mend()
	}
	progress()
	stop()
	working.Wait()
	for place := range 3 {
		equal(t, ask(t, connect(t, f.at(place).SQLAddress), "SELECT count(*) FROM tally"), fmt.Sprint(tallied.Load()))
		for name, work := range trials {
			db := rig.Connect(f.at(place).SQLAddress, name)
			check(t, errors.Join(work.verdict(db), db.Close()))
		}
	}
}

// strike returns what undoes a fault.
func (f *fleet) strike(fault string, place int, leader *seat) (mend func()) {
	switch fault {
	case "kill":
		leader.Kill()
		return func() { f.start(place, leader.dir) }
	case "freeze":
		check(f.t, leader.Signal(syscall.SIGSTOP))
		return func() { check(f.t, leader.Signal(syscall.SIGCONT)) }
	case "cut":
		leader.way.cut.Store(true)
		return func() { time.Sleep(time.Second); leader.way.cut.Store(false) }
	}
	f.pg.Crash()
	check(f.t, f.pg.Start())
	return func() {}
}

func TestWorkCarriesOnWithoutTheLeaderAndWithoutAnyDisk(t *testing.T) {
	f := newFleet(t)
	first, second, b := f.start(0, t.TempDir()), f.start(1, t.TempDir()), startBrokers(t, nil)
	db, files := connect(t, second.SQLAddress), startBucket(t)
	check(t, rig.Exec(db, slices.Concat(keepsakes, []string{
		createLoaded, "CREATE TABLE events (n INT)", "CREATE ROUTINE LOAD job ON events " + b.from(""), "CREATE WAREHOUSE w",
		`CREATE MOUNT files LOCATION 's3://b/files' PROPERTIES (` + files.properties() + `)`,
	})...))
	files.put("files/a", []byte("content"))
	key, err := rig.NewKey(db, second.S3URL, "root")
	check(t, err)
	nodes := &server{t: t, Server: &node.Server{URL: first.URL}}
	nodes.joinAll(1)
	cache := nodes.join("cache")
	mounted := t.TempDir() + "/mounted"
	mount, err := rig.Mount(binary(t), first.URL+","+second.URL, mounted)
	check(t, err)
	defer func() { check(t, mount.Stop()) }()
	sent, onNode := 0, session(t, db, "SET WAREHOUSE w")
	works := func(db *sql.DB, endpoints ...string) {
		sent++
		check(t, b.produce(0, fmt.Sprint(sent)))
		awaitAnswer(t, db, "SELECT count(*), sum(n) FROM events", fmt.Sprint([]int{sent, sent * (sent + 1) / 2}))
		for _, key.Endpoint = range endpoints {
			eventually(t, "the S3 API answered", func() bool {
				got, err := key.Client().GetObject(t.Context(), &s3.GetObjectInput{Bucket: new("files"), Key: new("a")})
				if err != nil {
					return false
				}
				defer got.Body.Close()
				content, _ := io.ReadAll(got.Body)
				return string(content) == "content"
			})
		}
	}
	prepare := func(label string, from int) {
		equal(t, step(t, second.URL, "begin", label, "")+step(t, second.URL, "load", label, lines(from, from+1000))+step(t, second.URL, "prepare", label, ""), "OKOKOK")
	}
	prepare("one", 0)
	prepare("two", 1000)
	want := ask(t, db, keepsakeQuery)
	for round := range 2 {
		if round == 1 {
			loseAnAnswer(t, db, first)
		}
		equal(t, ask(t, onNode, keepsakeQuery), want)
		files.put(fmt.Sprint("files/", round), []byte("new"))
		content, err := os.ReadFile(fmt.Sprint(mounted, "/files/", round))
		check(t, err)
		equal(t, string(content), "new")
		works(db, second.S3URL, cache.S3URL)
	}
	equal(t, step(t, second.URL, "commit", "one", ""), "OK")

	second.Kill()
	check(t, errors.Join(os.RemoveAll(first.dir), os.RemoveAll(second.dir)))
	third := f.start(0, t.TempDir())
	db = connect(t, third.SQLAddress)
	equal(t, ask(t, db, keepsakeQuery), want)
	equal(t, step(t, third.URL, "commit", "two", ""), "OK")
	equal(t, streamLoad(t, third.URL, "", "label", "one").Status, "Label Already Exists")
	equal(t, ask(t, db, "SELECT count(*) FROM t"), "2000")
	works(db, third.S3URL)
}

// loseAnAnswer kills the leader between a commit and its answer. The follower's client gets that from the log.
func loseAnAnswer(t *testing.T, follower *sql.DB, leader *seat) {
	check(t, rig.Exec(follower, "CREATE TABLE notes (id INT AUTO_INCREMENT PRIMARY KEY, note STRING)"))
	leader.way.last.Store(new("unanswered"))
	answered := make(chan string)
	go func() {
		result, err := follower.Exec("INSERT INTO notes (note) VALUES ('unanswered'), ('too')")
		if err != nil {
			answered <- err.Error()
			return
		}
		rows, _ := result.RowsAffected()
		id, _ := result.LastInsertId()
		answered <- fmt.Sprint(rows, id)
	}()
	awaitAnswer(t, follower, "SELECT count(*) FROM notes", "[2]")
	leader.Kill()
	equal(t, <-answered, "2 1")
	check(t, rig.Exec(follower, "INSERT INTO notes (note) VALUES ('next')"))
	equal(t, ask(t, follower, "SELECT count(*), max(id) FROM notes"), "3 3")
}

func TestAnInstallationMovesToAClusterAndComesBackFromItsBackup(t *testing.T) {
	f, dir := newFleet(t), t.TempDir()
	embedded := f.serve(dir)
	db := connect(t, embedded.SQLAddress)
	check(t, rig.Exec(db, append(keepsakes, createLoaded)...))
	key, err := rig.NewKey(db, "", "root")
	check(t, err)
	equal(t, step(t, embedded.URL, "begin", "l", "")+step(t, embedded.URL, "load", "l", lines(0, 10))+step(t, embedded.URL, "prepare", "l", ""), "OKOKOK")
	want, move := ask(t, db, keepsakeQuery), []string{"migrate", "--data", dir, "--metadata", f.url, "--lake=s3://bucket/lake"}
	said, _ := command(t, "", f.environment, move...)
	contains(t, said, "already using this data directory")
	embedded.Kill()
	f.run(move...)
	check(t, os.RemoveAll(filepath.Join(dir, "lake")))
	f.start(0, t.TempDir())
	db = connect(t, f.start(1, dir).SQLAddress)
	equal(t, ask(t, db, keepsakeQuery), want)

	restored := backUpUnderWrites(t, db, func() string { return f.run("backup", "s3://bucket/backups", "--server", f.at(1).URL) }, func(flags ...string) *rig.Process {
		f.at(0).Kill()
		f.at(1).Kill()
		f.pg.Crash()
		check(t, os.RemoveAll(filepath.Join(f.minioDir, "data/bucket/lake")))
		dir := t.TempDir()
		f.run(append([]string{"restore", "s3://bucket/backups", "--data", dir, "--lake=s3://bucket/other"}, flags...)...)
		return f.serve(dir, "--lake=s3://bucket/other")
	})
	equal(t, step(t, restored.URL, "commit", "l", ""), "OK")
	key.Endpoint = restored.S3URL
	_, err = key.Client().ListBuckets(t.Context(), &s3.ListBucketsInput{})
	check(t, err)
}
