import {
  Autocomplete,
  Box,
  Button,
  Checkbox,
  Dialog,
  DialogActions,
  DialogContent,
  DialogTitle,
  FormControlLabel,
  MenuItem,
  Stack,
  Table,
  TableBody,
  TableCell,
  TableHead,
  TableRow,
  TextField,
  Typography,
} from "@mui/material";
import { useEffect, useState } from "react";
import { api } from "./api.js";

const COLUMNS = ["name", "email", "plan", "city", "seats", "newsletter"];

function NewCustomer({ open, onClose, onAdded, notify }) {
  function submit(event) {
    event.preventDefault();
    const form = Object.fromEntries(new FormData(event.target));
    api("customers", { ...form, seats: form.seats }).then(onAdded, ({ message }) => notify(message));
  }
  return (
    <Dialog open={open} onClose={onClose} fullWidth>
      <DialogTitle>New customer</DialogTitle>
      <DialogContent>
        <Stack component="form" id="customer" spacing={2} sx={{ pt: 1 }} onSubmit={submit}>
          <TextField name="name" label="Name" required />
          <TextField name="email" label="Email" type="email" />
          <TextField name="plan" label="Plan" select defaultValue="Free">
            <MenuItem value="Free">Free</MenuItem>
            <MenuItem value="Pro">Pro</MenuItem>
          </TextField>
          <Autocomplete
            options={["Lima", "Lisbon", "Oslo"]}
            renderInput={(input) => <TextField {...input} name="city" label="City" />}
          />
          <TextField name="seats" label="Seats" type="number" defaultValue={1} />
          <FormControlLabel control={<Checkbox name="newsletter" value="yes" />} label="Newsletter" />
        </Stack>
      </DialogContent>
      <DialogActions>
        <Button onClick={onClose}>Cancel</Button>
        <Button type="submit" form="customer">
          Create
        </Button>
      </DialogActions>
    </Dialog>
  );
}

export default function Customers({ notify }) {
  const [customers, setCustomers] = useState([]);
  const [isAdding, setAdding] = useState(false);
  const load = () => api("customers").then(setCustomers);
  useEffect(() => void load(), []);
  function onAdded({ name }) {
    setAdding(false);
    notify(`Added ${name}`);
    load();
  }
  return (
    <>
      <Typography variant="h4" component="h1">
        Customers
      </Typography>
      <Button onClick={() => setAdding(true)}>Add customer</Button>
      <Box sx={{ overflowX: "visible" }}>
        <Table>
          <TableHead>
            <TableRow>
              {COLUMNS.map((column) => (
                <TableCell key={column}>{column}</TableCell>
              ))}
            </TableRow>
          </TableHead>
          <TableBody>
            {customers.map((customer, row) => (
              <TableRow key={row}>
                {COLUMNS.map((column) => (
                  <TableCell key={column}>{customer[column]}</TableCell>
                ))}
              </TableRow>
            ))}
          </TableBody>
        </Table>
      </Box>
      <NewCustomer open={isAdding} onClose={() => setAdding(false)} onAdded={onAdded} notify={notify} />
    </>
  );
}
