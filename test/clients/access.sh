#!/usr/bin/env bash
# Copies a tree back and forth with the usual programs: bucket, the same as a mounted directory, a directory to work in.
set -euo pipefail
bucket=$1 mounted=$2
cd "$3"
mkdir -p 'tree/a b/deep/er' tree/a-b
head -c 9000000 /dev/urandom >tree/large
touch tree/empty
for n in 1 2 3; do echo "$n" | tee "tree/a b/deep/er/$n" "tree/a-b/é+$n" >/dev/null; done
chmod 750 tree/a-b/é+1
touch -d 2001-02-03T04:05:06.789 tree/a-b/é+2
nothing() { diff /dev/null <("$@" 2>&1 || echo failed); }

aws s3 sync --quiet tree "s3://$bucket/cli"
aws s3 mv --quiet --recursive "s3://$bucket/cli" "s3://$bucket/moved"
aws s3 sync --quiet "s3://$bucket/moved" from-cli
diff -r tree from-cli
diff -r tree "$mounted/moved"

rclone copy -q tree "remote:$bucket/rclone"
rclone check -q tree "remote:$bucket/rclone"
rclone copy -q "remote:$bucket/rclone" from-rclone
diff -r tree from-rclone
[[ $(stat -c %y "$mounted/rclone/a-b/é+2") == $(stat -c %y tree/a-b/é+2) ]]
rclone purge -q "remote:$bucket/rclone"

mkdir tree/hollow
cp -r tree "$mounted/cp"
rsync -a tree/ "$mounted/rsync/"
nothing rsync -ai --checksum tree/ "$mounted/rsync/"
mkdir "$mounted/tar"
tar -c -C tree . | tar -x -C "$mounted/tar"
mv "$mounted/tar" "$mounted/cp/hollow/inside"
tar -c -C "$mounted/cp/hollow" inside | tar -x
diff -r tree inside
diff <(cd tree && find . -printf '%p %y %m\n' | sort) <(cd "$mounted/rsync" && find . -printf '%p %y %m\n' | sort)
rm -r "$mounted"/{cp,rsync,moved}
nothing rclone lsf -q "remote:$bucket"
