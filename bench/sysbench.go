package main

import (
	"cmp"
	"fmt"
	"net"
	"os/exec"
	"regexp"
	"slices"
	"strconv"

	"github.com/go-sql-driver/mysql"

	"github.com/freshetdb/freshet/test/rig"
)

const (
	sysbenchRows = 1_000_000
	// Each case runs so many times, the two systems in turn, and the medians count.
	sysbenchRounds = 3
)

var transactionRate = regexp.MustCompile(`transactions:\s+\d+\s+\((\S+) per sec`)

// sysbench runs one of its commands against a database, and returns the transactions a second.
func sysbench(target *mysql.Config, test, command string, flags ...string) (float64, error) {
	host, port, _ := net.SplitHostPort(target.Addr)
	output, err := exec.Command("sysbench", append(flags, "--mysql-host="+host, "--mysql-port="+port, "--mysql-user="+target.User,
		"--mysql-password="+target.Passwd, "--mysql-db="+target.DBName, fmt.Sprint("--table-size=", sysbenchRows), "oltp_"+test, command)...).CombinedOutput()
	if err != nil {
		return 0, fmt.Errorf("sysbench: %w\n%s", err, output)
	}
	if found := transactionRate.FindSubmatch(output); found != nil {
		return strconv.ParseFloat(string(found[1]), 64)
	}
	return 0, nil
}

// oltp runs sysbench against Freshet and MariaDB.
func (b *bench) oltp(p *pair) error {
	if b.mariadb == "" {
		fmt.Println("needs -mariadb")
		return nil
	}
	peer, err := mysql.ParseDSN(b.mariadb)
	if err != nil {
		return err
	}
	// Root's privileges would be quicker to check.
	if err := rig.Exec(p.ours, "CREATE ROLE application", "GRANT ALL ON DATABASE bench TO ROLE application", "GRANT ALL ON bench.* TO ROLE application",
		"CREATE USER sysbench IDENTIFIED BY '"+rig.Password+"' DEFAULT ROLE application"); err != nil {
		return err
	}
	systems := []*mysql.Config{{Addr: p.server.SQLAddress, User: "sysbench", Passwd: rig.Password, DBName: "bench"}, peer}
	for _, target := range systems {
		for _, command := range []string{"cleanup", "prepare"} {
			if _, err := sysbench(target, "read_write", command); err != nil {
				return err
			}
		}
	}
	fmt.Println("transactions a second: Freshet, MariaDB, ratio")
	for _, test := range []string{"point_select", "update_non_index", "write_only", "read_write", "insert"} {
		fmt.Printf("%-17s", test)
		for _, threads := range []int{8, 64} {
			for _, mode := range [][2]string{{"auto", "prepared"}, {"disable", "text"}} {
				var rates [2][]float64
				for run := range 2 * sysbenchRounds {
					rate, err := sysbench(systems[run%2], test, "run", fmt.Sprint("--threads=", threads), "--db-ps-mode="+mode[0],
						fmt.Sprintf("--time=%.0f", max(b.duration.Seconds()/8, 1)))
					if err != nil {
						return err
					}
					rates[run%2] = append(rates[run%2], rate)
				}
				ours, theirs := median(rates[0]), median(rates[1])
				fmt.Printf(" | %d %s: %.0f %.0f %.2f", threads, mode[1], ours, theirs, ours/theirs)
			}
		}
		fmt.Println()
	}
	return nil
}

func median[T cmp.Ordered](values []T) T { return slices.Sorted(slices.Values(values))[len(values)/2] }
