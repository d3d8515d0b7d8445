package test

import (
	"crypto/tls"
	"database/sql"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/freshetdb/freshet/test/rig"
)

// brokers is a Kafka cluster inside the test's process, with the topic "events".
type brokers struct {
	*kfake.Cluster
	t        *testing.T
	producer *kgo.Client
}

func startBrokers(t *testing.T, options []kfake.Opt, clientOptions ...kgo.Opt) *brokers {
	cluster, err := kfake.NewCluster(append(options, kfake.NumBrokers(3), kfake.SeedTopics(2, "events"))...)
	check(t, err)
	t.Cleanup(cluster.Close)
	producer, err := kgo.NewClient(append(clientOptions, kgo.SeedBrokers(cluster.ListenAddrs()...), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.MetadataMinAge(10*time.Millisecond), kgo.DefaultProduceTopic("events"))...)
	check(t, err)
	t.Cleanup(producer.Close)
	return &brokers{cluster, t, producer}
}

func (b *brokers) produce(partition int32, messages ...string) error {
	var records []*kgo.Record
	for _, message := range messages {
		records = append(records, &kgo.Record{Partition: partition, Value: []byte(message)})
	}
	return b.producer.ProduceSync(b.t.Context(), records...).FirstErr()
}

// from returns the end of CREATE ROUTINE LOAD.
func (b *brokers) from(more string) string {
	return fmt.Sprintf(`FROM KAFKA ("kafka_broker_list" = "%s", "kafka_topic" = "events", "property.kafka_default_offsets" = "OFFSET_BEGINNING" %s)`, b.ListenAddrs()[0], more)
}

func awaitAnswer(t *testing.T, db *sql.DB, query, part string) {
	t.Helper()
	eventually(t, query+" gave "+part, func() bool { return strings.Contains("["+ask(t, db, query)+"]", part) })
}

func TestKafkaLoadsOnceAcrossKillsErrorsAndNewPartitions(t *testing.T) {
	t.Parallel()
	// A purge restarts the sequence numbers of an idempotent producer, and the brokers would then drop new messages as repeats.
	rounds, dir, b := int32(6), t.TempDir(), startBrokers(t, nil, kgo.DisableIdempotentWrite())
	if testing.Short() {
		rounds = 2
	}
	// Some fetches lose their connection, and some get an error.
	var fetches, sent atomic.Int64
	b.ControlKey(kmsg.Fetch.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		switch b.KeepControl(); fetches.Add(1) % 23 {
		case 7:
			return nil, errors.New("cut"), true
		case 17:
			response := request.ResponseKind().(*kmsg.FetchResponse)
			for _, topic := range request.(*kmsg.FetchRequest).Topics {
				failed := kmsg.FetchResponseTopic{Topic: topic.Topic, TopicID: topic.TopicID}
				for _, partition := range topic.Partitions {
					failed.Partitions = append(failed.Partitions, kmsg.NewFetchResponseTopicPartition())
					last := &failed.Partitions[len(failed.Partitions)-1]
					last.Partition, last.ErrorCode = partition.Partition, kerr.KafkaStorageError.Code
				}
				response.Topics = append(response.Topics, failed)
			}
			return response, nil, true
		}
		return nil, nil, false
	})
	produce := func(partitions int32) {
		for partition := range partitions {
			messages := make([]string, 200)
			for i := range messages {
				messages[i] = fmt.Sprint(sent.Add(1), "\t", partition)
			}
			check(t, b.produce(partition, messages...))
		}
	}
	for round := int32(0); ; round++ {
		process := serve(t, dir)
		db := connect(t, process.SQLAddress)
		if round == 0 {
			check(t, rig.Exec(db, "CREATE TABLE t (n BIGINT, p INT)", "CREATE ROUTINE LOAD job ON t "+b.from("")))
		}
		grow := kmsg.NewPtrCreatePartitionsRequest()
		grow.Topics = []kmsg.CreatePartitionsRequestTopic{{Topic: "events", Count: 3 + round}}
		_, err := grow.RequestWith(t.Context(), b.producer)
		check(t, err)
		b.producer.PurgeTopicsFromProducing("events")
		b.ShufflePartitionLeaders()
		goal := fmt.Sprint("SELECT count(*) > ", sent.Load()+2000, " FROM t")
		eventually(t, "rows came", func() bool { produce(3 + round); return ask(t, db, goal) == "1" })
		if n := sent.Load(); round == rounds {
			awaitAnswer(t, db, "SELECT count(DISTINCT n) FROM t", fmt.Sprint([]int64{n}))
			equal(t, ask(t, db, "SELECT count(*), sum(n), count(DISTINCT p) FROM t"), fmt.Sprint(n, n*(n+1)/2, 3+round))
			return
		}
		produce(3 + round)
		process.Kill()
	}
}

func TestARoutineLoadPausesResumesAndChanges(t *testing.T) {
	t.Parallel()
	s, b := start(t), startBrokers(t, nil)
	db := connect(t, s.Address())
	const rows, shown = "SELECT * FROM t ORDER BY k", "SHOW ROUTINE LOAD FOR job"
	check(t, rig.Exec(db, createLoaded, `CREATE ROUTINE LOAD job ON t COLUMNS (k, x, v = x * 2) PROPERTIES ("format" = "json") `+b.from("")))
	check(t, b.produce(0, `{"k": 1, "x": 1}`, `[{"k": 2, "x": 2}, {"k": 1, "x": 3}]`))
	awaitAnswer(t, db, rows, "[1 d 6] [2 d 4]")
	awaitAnswer(t, db, shown, `{"0":"0","1":"0"}`)

	contains(t, fmt.Sprint(rig.Exec(db, "ALTER ROUTINE LOAD FOR job WHERE k > 3")), "PAUSE")
	check(t, rig.Exec(db, "PAUSE ROUTINE LOAD FOR job", "ALTER ROUTINE LOAD FOR job WHERE k > 3"))
	check(t, b.produce(1, `{"k": 3}`, `{"k": 4}`))
	s.Restart()
	db = connect(t, s.Address())
	contains(t, ask(t, db, shown), "PAUSED")
	check(t, rig.Exec(db, "RESUME ROUTINE LOAD FOR job"))
	awaitAnswer(t, db, rows, "[1 d 6] [2 d 4] [4 d NULL]")

	check(t, b.produce(1, `{"k": "five"}`))
	awaitAnswer(t, db, shown, "PAUSED")
	contains(t, ask(t, db, shown), "offset 2")
	check(t, rig.Exec(db, "DELETE FROM t WHERE true", `ALTER ROUTINE LOAD FOR job PROPERTIES ("max_error_number" = "1") FROM KAFKA ("kafka_partitions" = "1", "kafka_offsets" = "1")`,
		"RESUME ROUTINE LOAD FOR job"))
	check(t, b.produce(1, `{"k": 6}`))
	awaitAnswer(t, db, rows, "[4 d NULL] [6 d NULL]")

	check(t, rig.Exec(db, "STOP ROUTINE LOAD FOR job"))
	contains(t, ask(t, db, "SHOW ALL ROUTINE LOAD"), "STOPPED")
	contains(t, fmt.Sprint(rig.Exec(db, "CREATE ROUTINE LOAD other ON t "+strings.Replace(b.from(""), "events", "absent", 1))), "absent")
}

func TestKafkaWithSASLAndTLS(t *testing.T) {
	t.Parallel()
	s := start(t)
	db, certificate, key := connect(t, s.Address()), filepath.Join(s.ImportDir(), "ca.pem"), filepath.Join(t.TempDir(), "key.pem")
	trusting, err := rig.Certify(certificate, key)
	check(t, err)
	pair, err := tls.LoadX509KeyPair(certificate, key)
	check(t, err)
	b := startBrokers(t, []kfake.Opt{kfake.EnableSASL(), kfake.Superuser("SCRAM-SHA-256", "u", "hush"), kfake.TLS(&tls.Config{Certificates: []tls.Certificate{pair}})},
		kgo.DialTLSConfig(trusting), kgo.SASL(scram.Auth{User: "u", Pass: "hush"}.AsSha256Mechanism()))
	create := "CREATE ROUTINE LOAD job ON t " + b.from(`, "property.security.protocol" = "SASL_SSL", "property.sasl.mechanism" = "SCRAM-SHA-256",
		"property.sasl.username" = "u", "property.sasl.password" = "hush", "property.ssl.ca.location" = "ca.pem"`)
	check(t, rig.Exec(db, createLoaded))
	contains(t, fmt.Sprint(rig.Exec(db, strings.Replace(create, "ssl.ca.location", "client.id", 1))), "certificate")
	check(t, rig.Exec(db, create))
	s.Restart()
	db = connect(t, s.Address())
	check(t, b.produce(0, "1\ta\t1\n2\tb\t2"))
	awaitAnswer(t, db, "SELECT count(*) FROM t", "[2]")
	if seen := fmt.Sprint(ask(t, db, "SHOW ROUTINE LOAD"), ask(t, db, "SELECT * FROM information_schema.audit_log"), contents(t, s.config.DataDir)); strings.Contains(seen, "hush") {
		t.Error("the password can be read")
	}
}

func TestARoutineLoadHasItsDefinersRights(t *testing.T) {
	t.Parallel()
	s, b := start(t), startBrokers(t, nil)
	db, create := connect(t, s.Address()), "CREATE ROUTINE LOAD test.job ON t "+b.from("")
	check(t, rig.Exec(db, createLoaded, "CREATE USER u IDENTIFIED BY 'p'", "CREATE USER other IDENTIFIED BY 'p'", "GRANT SELECT ON test.t TO other"))
	user, other := s.login("u", "p"), s.login("other", "p")
	for _, grant := range []string{"INSERT ON test.t", "URL ON SYSTEM"} {
		equal(t, code(rig.Exec(user, create)), 1227)
		check(t, rig.Exec(db, "GRANT "+grant+" TO u"))
	}
	check(t, rig.Exec(user, create))
	equal(t, code(rig.Exec(other, "PAUSE ROUTINE LOAD FOR test.job")), 1227)
	equal(t, ask(t, session(t, other, "USE test"), "SHOW ROUTINE LOAD"), "[]")
	check(t, rig.Exec(db, "REVOKE INSERT ON test.t FROM u"))
	check(t, b.produce(0, lines(0, 1)))
	awaitAnswer(t, db, "SHOW ROUTINE LOAD", "you need INSERT")
	equal(t, ask(t, db, "SELECT count(*) FROM t"), "0")
}
