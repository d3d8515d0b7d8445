package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/node"
)

func computeCommand() *cobra.Command {
	command, config := memberCommand("compute", "Run a stateless compute node", false)
	command.Flags().StringVar(&config.Warehouse, "warehouse", catalog.DefaultWarehouse, "the warehouse whose queries it runs")
	command.PreRunE = func(*cobra.Command, []string) error {
		if config.Warehouse == "" {
			return errors.New("--warehouse needs a name")
		}
		return nil
	}
	return command
}

func cacheCommand() *cobra.Command {
	command, _ := memberCommand("cache", "Run a node of the shared cache, which serves the S3 API too", true)
	return command
}

func memberCommand(name, short string, servesS3 bool) (*cobra.Command, *node.MemberConfig) {
	command, config := &cobra.Command{Use: name + " --join URL", Short: short, Args: cobra.NoArgs}, &node.MemberConfig{}
	f, flags := addProcessFlags(command, "half"), command.Flags()
	f.member = true
	ports := map[string]*int{"http-port": &f.HTTPPort, "rpc-port": &f.RPCPort}
	if servesS3 {
		f.addS3Flag(command)
		ports["s3-port"] = &f.S3Port
	}
	flags.StringVar(&f.DataDir, "data", defaultDataDir, "where to keep the cache, and what queries spill")
	flags.StringVar(&config.Join, "join", "", "a server's HTTP address, or several with commas")
	spillLimit := flags.String("spill-limit", "", "the most disk for what queries spill, such as 100GiB (default most of what is free)")
	drain := flags.Duration("drain-timeout", 30*time.Second, "how long a node that is told to stop waits for its queries, which then run again on the others")
	command.RunE = func(*cobra.Command, []string) (err error) {
		if config.SpillBytes, err = size("--spill-limit", *spillLimit, 0, 1<<20, 1<<60); err == nil {
			err = f.configure()
		}
		if err != nil {
			return err
		}
		f.yieldPorts(command, ports)
		config.Config = f.Config
		return runMember(*config, *drain)
	}
	return command, config
}

func runMember(config node.MemberConfig, drain time.Duration) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	member, err := node.StartMember(config)
	if err != nil {
		return err
	}
	err = member.Run(ctx, func() {
		if about := member.About; config.Warehouse != "" {
			fmt.Printf("The compute node at %s is ready, in the warehouse %s\n", about.Address, config.Warehouse)
		} else {
			fmt.Printf("The cache node at %s is ready, with the S3 API on port %d\n", about.Address, about.S3Port)
		}
	})
	if stop(); err == nil { // a second signal now ends the process, which loses nothing
		ctx, cancel := context.WithTimeout(context.Background(), drain)
		defer cancel()
		member.Leave(ctx)
	}
	return errors.Join(err, member.Close())
}
