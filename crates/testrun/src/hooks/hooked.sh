# Runs its arguments with the Python hooks in place. A fixed hash seed keeps sets, and so results, in one order.
export PYTHONPATH="${0%/*}${PYTHONPATH:+:$PYTHONPATH}" PYTHONHASHSEED="${PYTHONHASHSEED:-0}"
export TOX_OVERRIDE="${TOX_OVERRIDE:+$TOX_OVERRIDE;}testenv.pass_env+=PYTHONPATH"
exec "$@"
