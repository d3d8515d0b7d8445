package main

import (
	"database/sql"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/freshetdb/freshet/test/rig"
)

// stream times a result of a million rows through the same driver, from Freshet and from MariaDB if there is one.
func (b *bench) stream(p *pair) error {
	const create = "CREATE TABLE streamed (id BIGINT PRIMARY KEY, n INT, price DECIMAL(12,2), ratio DOUBLE, day DATE, at DATETIME, note VARCHAR(40))"
	const values = "INSERT INTO streamed SELECT seq, seq % 1000, seq * 0.01, seq / 7e0, '2020-01-01' + INTERVAL seq % 3000 DAY, '2020-01-01' + INTERVAL seq SECOND, md5(seq) FROM "
	if err := rig.Exec(p.ours, create, values+"TABLE(generate_series(1, 1000000)) s (seq)"); err != nil {
		return err
	}
	runners := []runner{draining("Freshet", p.ours)}
	if b.mariadb != "" {
		peer, err := sql.Open("mysql", b.mariadb)
		if err != nil {
			return err
		}
		defer peer.Close()
		if err := rig.Exec(peer, create); err != nil {
			return err
		}
		defer func() { _ = rig.Exec(peer, "DROP TABLE streamed") }()
		if err := rig.Exec(peer, values+"seq_1_to_1000000"); err != nil {
			return err
		}
		runners = append(runners, draining("MariaDB", peer))
	}
	best, err := bestOf("SELECT * FROM streamed", runners...)
	if err != nil {
		return err
	}
	report("1M", runners, best)
	for _, copies := range []int{1, 10} {
		if err := drain(p.ours, fmt.Sprintf("SELECT streamed.* FROM streamed, TABLE(generate_series(1, %d)) s", copies)); err != nil {
			return err
		}
		if peak, err := p.server.PeakBytes(); err == nil {
			fmt.Printf("peak memory after a result of %d million rows: %s\n", copies, humanize.IBytes(uint64(peak)))
		}
	}
	return nil
}

// sizes times statements at a large size and at a tenth of it.
func (b *bench) sizes(p *pair) error {
	for _, tenths := range []int{1, 10} {
		name := fmt.Sprint("t", tenths)
		if err := rig.Exec(p.ours, "CREATE TABLE "+name+" (k INT, v STRING) PRIMARY KEY (k)"); err != nil {
			return err
		}
		insert := rig.LargeInsert(name, tenths*(16<<20)/10)
		inserted, err := timed(func() error { return rig.Exec(p.ours, insert) })
		if err != nil {
			return err
		}
		listed, err := bestOf("SELECT count(*) FROM "+name+" WHERE k IN "+rig.LongList(tenths*10_000), draining("Freshet", p.ours))
		if err != nil {
			return err
		}
		fmt.Printf("INSERT of %s: %.0f ms; IN list of %d: %.1f ms\n", humanize.IBytes(uint64(len(insert))), milliseconds(inserted), tenths*10_000, milliseconds(listed[0]))
	}
	for _, partitions := range []int{100, 1000} {
		if err := p.planPartitions(partitions); err != nil {
			return err
		}
	}
	return nil
}

// planPartitions times whole statements, planning and all, over a table of so many partitions with a hundred rows each.
func (p *pair) planPartitions(count int) error {
	name, day := fmt.Sprint("p", count), func(n int) string { return time.Date(2020, 1, 1+n, 0, 0, 0, 0, time.UTC).Format("20060102") }
	err := rig.Exec(p.ours,
		fmt.Sprintf(`CREATE TABLE %s (d DATE, v INT) PARTITION BY RANGE (d) (START ("%s") END ("%s") EVERY (INTERVAL 1 DAY))`, name, day(0), day(count)),
		fmt.Sprintf("INSERT INTO %s SELECT '2020-01-01' + INTERVAL n %% %d DAY, n FROM TABLE(generate_series(1, %d)) s (n)", name, count, 100*count))
	for _, form := range []string{"SELECT sum(v) FROM %s WHERE d = '%s'", "SELECT sum(v) FROM %s PARTITION (p%s)", "INSERT INTO %s VALUES ('%s', 1)"} {
		times := make(latencies, 200)
		for i := 0; i < len(times) && err == nil; i++ {
			times[i], err = timed(func() error { return rig.Exec(p.ours, fmt.Sprintf(form, name, day(i*37%count))) })
		}
		fmt.Printf("%d partitions, %s: %v\n", count, fmt.Sprintf(form, "t", "..."), times)
	}
	return err
}
